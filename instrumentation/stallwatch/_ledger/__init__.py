"""All the counting, with no knowledge of any library.

The hot paths take no lock, so no signal handler, finalizer or fork can find one held. They rely on
the GIL instead: CPython switches threads and runs handlers only at calls and loops, so a run of
plain assignments is atomic. Keep calls out of the runs that are marked "Atomic".
"""
