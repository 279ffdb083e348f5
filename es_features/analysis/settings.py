"""The `[analysis]` section of a job."""

from typing import Literal

from es_features.settings import Section

AnalyzerName = Literal["whitespace", "lookup", "stanza", "stanza-context"]


class AnalysisSettings(Section):
    analyzer: AnalyzerName = "lookup"
    language: str = "en"
