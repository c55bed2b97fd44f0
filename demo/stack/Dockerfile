FROM python:3.13.7-slim

COPY . /src
# A named volume takes its owner from the folder that it is first mounted on.
RUN pip install --no-cache-dir '/src[demo]' \
    && useradd --create-home demo \
    && install -d -o demo /data

USER demo
WORKDIR /home/demo
