"""Runs the stories of a module's tests through promtool together, which is far cheaper."""

import json
from collections import defaultdict

import pytest

from tests.alerts.scenario import Story, play

LENGTH = 18 * 60


@pytest.fixture(scope="module")
def _played(request, tmp_path_factory):
    stories, batches = {}, defaultdict(list)
    for item in request.session.items:
        if item.module is request.module and hasattr(item.function, "given"):
            describe, config = item.function.given
            story = stories[item.nodeid] = Story(f"service-{len(stories)}")
            describe(story, **(item.callspec.params if hasattr(item, "callspec") else {}))
            batches[json.dumps(config)].append(story)
    for config, batch in batches.items():
        play(tmp_path_factory.mktemp("promtool"), batch, LENGTH, json.loads(config))
    return stories


@pytest.fixture
def story(request, _played):
    """What `@given` describes, with the alerts that it raised."""
    return _played[request.node.nodeid]
