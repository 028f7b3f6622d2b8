"""Kafka's address and credentials, from the settings."""

import ssl

from matinee.recommender.schema.errors import BadInput
from matinee.settings import Settings
from matinee.streams.broker import Address


def kafka_address(settings: Settings) -> Address:
    assert settings.kafka
    if bool(settings.kafka_username) != bool(settings.kafka_password):
        raise BadInput("set both `kafka_username` and `kafka_password`, or neither")
    tls = None
    if settings.kafka_tls or settings.kafka_ca_file or settings.kafka_cert_file:
        try:
            tls = ssl.create_default_context(cafile=settings.kafka_ca_file)
            if settings.kafka_cert_file:
                tls.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
        except OSError as error:
            raise BadInput(f"cannot read Kafka's TLS files: {error}") from None
    return Address(
        settings.kafka,
        tls,
        settings.kafka_sasl_mechanism,
        settings.kafka_username,
        settings.kafka_password,
    )
