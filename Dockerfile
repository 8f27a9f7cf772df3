FROM python:3.11-slim

# The CPU build of torch is gigabytes smaller. The GPU worker sets this to an empty string.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir ${TORCH_INDEX:+--index-url $TORCH_INDEX} "torch>=2.13,<2.14"

COPY . /src
RUN pip install --no-cache-dir /src && rm -r /src \
    && useradd --create-home unskew && install -d -o unskew -m 700 /data

USER unskew
ENV UNSKEW_HOME=/data
EXPOSE 8000
ENTRYPOINT ["unskew"]
CMD ["serve", "--host", "0.0.0.0"]
