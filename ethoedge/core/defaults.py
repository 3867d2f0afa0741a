"""Each default that several parts share. It imports nothing, so `--help` stays quick."""

from typing import Final

# train and adapt
ENCODER: Final = "tcn"
SEED: Final = 0
TRAINING_STEPS: Final = 1500
VALIDATION_FOLDS: Final = 3
RECIPE: Final = "default"
ADAPTATION_METHOD: Final = "auto"
PCA_ON: Final = "source"
TARGET_WEIGHT: Final = 0.2  # of the target's labels, in DANN and its kin

# export
EXPORT_FORMATS: Final = ("onnx",)
PRECISION: Final = "int8"

# discover
DISCOVERY_METHOD: Final = "ours"
FALSE_CANDIDATES: Final = 4.0  # per 10,000 windows of a new tag

# experiment discovery
FIELD_TRIALS: Final = 6
PAPER_ENCODER: Final = "paper-tcn"
PAPER_EMBEDDING: Final = "logits"
PAPER_EPOCHS: Final = 2000
PAPER_FOLDS: Final = 6  # Its method takes minutes a fold, so it gets a sample of the field folds.

# run, record and replay
PROTOCOL: Final = "csv"
BAUD: Final = 115200
MAX_TAGS: Final = 2000
RECORD_MAX_MB: Final = 4000.0
RECORD_FILE_MB: Final = 50.0
