"""Settings, read from `UNSKEW_*` environment variables."""

from pathlib import Path

from pydantic import PositiveFloat, PositiveInt, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="UNSKEW_", env_ignore_empty=True, validate_default=True
    )

    home: Path = Path("~/.unskew")
    database_url: str | None = None
    redis_url: str | None = None
    max_upload_bytes: PositiveInt = 2 * 1024**3
    job_timeout_seconds: PositiveFloat = 3600
    lease_seconds: PositiveFloat = 20
    cache_ttl_seconds: PositiveInt = 24 * 3600
    cache_max_bytes: PositiveInt = 32 * 1024**2

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @property
    def local_key_file(self) -> Path:
        return self.home / "api_key"
