# Its scikit-learn reads the models of every supported Python. That of Python 3.11 does not.
FROM python:3.15-slim

# By default torch comes with CUDA. Set this to PyTorch's CPU index for a far smaller image.
ARG TORCH_INDEX
RUN pip install --no-cache-dir ${TORCH_INDEX:+--index-url $TORCH_INDEX} "torch>=2.15,<2.17"

# LightGBM's wheel needs the system's OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -r /var/lib/apt/lists

COPY . /src
RUN pip install --no-cache-dir "/src[lightgbm,xgboost]" && rm -r /src \
    && useradd --create-home unskew && install -d -o unskew -m 700 /data

USER unskew
ENV UNSKEW_HOME=/data
EXPOSE 8000
ENTRYPOINT ["unskew"]
CMD ["serve", "--host", "0.0.0.0"]
