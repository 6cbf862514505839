"""Contracts of the data set and the results of the engine comparison."""

import pyarrow as pa

from drivescape.storage.tables import WKB, Column, Contract

REGION = Column("region", pa.string(), "The region of the road section.")
SAMPLE_ID = Column("sample_id", pa.string(), "The road section's id, unique within its region.")
_CATEGORY = Column("category", pa.string(), "A POI category of the taxonomy.")

LABELLED_SAMPLES = Contract(
    "labelled_samples",
    "One row for each labelled road section of every region in use, with its split.",
    (
        REGION,
        SAMPLE_ID,
        Column("status", pa.string(), "matched, off_map or mismatch, as in the vicinities table."),
        Column("split", pa.string(), "train or test; null if not matched.", nullable=True),
        Column("geometry", WKB, "The vicinity's line, or the input line if unmatched."),
    ),
    "One boolean column for each label, under the label's name.",
)

POI_COUNTS = Contract(
    "poi_counts",
    "One row for each POI category present in the vicinity of a matched road section.",
    (REGION, SAMPLE_ID, _CATEGORY, Column("count", pa.int64(), "Number of POIs of that category.")),
)

FEATURES = Contract(
    "features",
    "One row for each matched road section: its beliefs, fitted and scaled on the training split.",
    (REGION, SAMPLE_ID, Column("split", pa.string(), "train or test.")),
    "Four float columns for each label: <label>.positive, <label>.negative, "
    "<label>.semi_positive and <label>.semi_negative.",
)

BELIEF_WEIGHTS = Contract(
    "belief_weights",
    "One row for each POI category that contributes to a belief.",
    (
        Column("label", pa.string(), "The label's name."),
        Column("belief", pa.string(), "positive, negative, semi_positive or semi_negative."),
        _CATEGORY,
        Column("weight", pa.float64(), "Contribution of one POI of the category, before scaling."),
    ),
)


PREDICTIONS = Contract(
    "predictions",
    "One row for each engine, test section and label.",
    (
        Column("engine", pa.string(), "The engine's name."),
        REGION,
        SAMPLE_ID,
        Column("label", pa.string(), "The label's name."),
        Column("truth", pa.bool_(), "The label's value in the label file."),
        Column("predicted", pa.bool_(), "Whether the confidence passes the engine's threshold."),
        Column("confidence", pa.float64(), "From 0 to 1; a probability only for context."),
    ),
)

SCORES = Contract(
    "scores",
    "Test scores of each engine: overall, macro, and for each label that has test positives.",
    (
        Column("engine", pa.string(), "The engine's name, or predict-nothing."),
        Column("scope", pa.string(), "overall (mean over samples), macro (over labels) or label."),
        Column("label", pa.string(), "The label's name, where scope is label.", nullable=True),
        Column("accuracy", pa.float64(), "The Jaccard index."),
        Column("precision", pa.float64(), "Fraction of predicted labels that are true."),
        Column("recall", pa.float64(), "Fraction of true labels that are predicted."),
        Column("f1", pa.float64(), "Harmonic mean of precision and recall."),
        Column("false_positive_rate", pa.float64(), "Fraction of false labels that are predicted."),
    ),
)
