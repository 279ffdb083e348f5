"""What the stages keep in an output folder beside their outputs. `clean` removes these."""

INPUT_NOTE = ".es-features-input.json"  # the input's sizes and times, which `status` compares
LEMMA_JOURNAL = ".es-features-lemmas.sqlite"  # Stanza's answers, so that a long run resumes
SOURCE_COPY = ".es-features-source"  # the documents of [source], while they are indexed
CHECKPOINT = ".es-features-hits"  # the replies of `span_near`, so that a long run resumes
PUBLISHED_LABELS = ".es-features-published.parquet"  # so that a correction sends no document
