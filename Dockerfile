FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/matinee \
    && /opt/matinee/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.12-slim
RUN useradd --create-home --uid 10001 matinee \
    && install --directory --owner matinee --group matinee --mode 700 /data
COPY --from=build /opt/matinee /opt/matinee
ENV PATH=/opt/matinee/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    MATINEE_DATA=/data
USER matinee
WORKDIR /home/matinee
# As the user who runs it: the compiled kernels go into that user's cache.
RUN matinee compile
EXPOSE 8400
CMD ["matinee", "serve", "--host", "0.0.0.0"]
