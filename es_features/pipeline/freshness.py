"""Whether stored work is still what the job asks for."""

from typing import Any

from es_features.errors import UserError


def check_unchanged(section: str, wanted: Any, recorded: dict[str, Any], stage: str) -> None:
    """A stage that builds on stored work must not silently ignore what the job asks of that."""
    for name in sorted(wanted.model_fields_set & recorded.keys()):
        if getattr(wanted, name) != recorded[name]:
            raise UserError(
                f"The job sets {section}.{name}={getattr(wanted, name)}, but the stored work has "
                f"{recorded[name]}. Run `es-features {stage}` first."
            )
