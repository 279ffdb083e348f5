"""The `[analysis]` section of a job."""

from typing import Annotated, Any, Literal, Self

from pydantic import StringConstraints

from es_features.settings import Section

AnalyzerName = Literal["whitespace", "lookup", "stanza", "stanza-context"]

#: Recorded with each index and model. Raise it when the same text would give other tokens, and
#: keep the earlier rules for what was made with them.
RULES_VERSION = 3


class AnalysisSettings(Section):
    analyzer: AnalyzerName = "lookup"
    language: Annotated[str, StringConstraints(to_lower=True)] = "en"
    _recorded: dict[str, Any] | None = None

    @classmethod
    def recorded(cls, identity: dict[str, Any]) -> Self:
        """The settings of stored work, which keep its token rules and lemmatizer."""
        settings = cls.checked(analyzer=identity["analyzer"], language=identity["language"])
        settings._recorded = identity
        return settings

    @property
    def rules(self) -> int:
        """The version of the token rules. Splitting on white space has only ever had one."""
        if self._recorded:
            return int(self._recorded["rules"])
        return 1 if self.analyzer == "whitespace" else RULES_VERSION

    @property
    def lemmatizer(self) -> str | None:
        """The lemmatizer that stored work was made with, or None for new work."""
        return (self._recorded or {}).get("lemmatizer")
