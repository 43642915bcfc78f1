from evdata.core.stage import DatasetOptions, Names, Scope, Stage, Text


class Publish(DatasetOptions):
    """Write a tagged version as a release, with checksums, a card and Croissant metadata.

    Run it again to resume. A later release in the same place uploads only new parts, and keeps the
    options of the one before.
    """

    dest: Text
    """A folder, s3://BUCKET/PATH, or hf://datasets/OWNER/NAME on the Hugging Face Hub."""
    without: Names | None = None
    """Leave out these streams, as names, globs or kinds, with their labels; or meta/KEY."""
    title: str | None = None
    """By default the last word of DEST."""
    description: str | None = None
    """A paragraph for the top of the card."""
    license: str | None = None
    """An SPDX identifier, such as CC-BY-4.0."""
    creators: Names | None = None
    """Who made the dataset, for the citation."""
    citation: str | None = None
    """BibTeX to cite in place of the dataset's own entry."""
    public: bool = False
    """Let everybody read the repository on the Hub."""


STAGES = (
    Stage("publish", Publish, "evdata.publish.release:publish", Scope.DATASET, ("dataset", "dest")),
)
