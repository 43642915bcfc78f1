"""One HTML page that needs no network and no other file."""

from functools import partial
from pathlib import Path

import jinja2

from evdata import __version__
from evdata.core import progress
from evdata.core.errors import ConflictError, NotFoundError
from evdata.core.model import digest
from evdata.formats import run_folder
from evdata.formats.files import existing
from evdata.quality import check, pictures, plots, sections
from evdata.quality.findings import without_location
from evdata.quality.info import describe_recording
from evdata.quality.stages import Report
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset

_MARK = '<meta name="evdata-report" content="'
_CAPTIONS = {
    run_folder.GALLERY: "The worst errors. Labels are green, and detections orange.",
    run_folder.FLIGHT_PLOT: "The 3D errors and their stated uncertainties, along the flight.",
}


def report(dataset: Dataset, options: Report) -> Outcome:
    recordings = dataset.select(options.recording, options.where)
    card = options.run and run_folder.read_card(existing(options.run))
    if options.run and not card:
        raise NotFoundError(f"{options.run} holds no run; give the --out folder of `evdata train`")
    scores = run_folder.read_scores(options.run) if options.run else {}
    names = [recording.name for recording in recordings]
    mark = digest([__version__, dataset.root, dataset.tags, names, options.details, card, scores])
    facts = {"report": str(options.out)}
    if _mark_of(options.out) == mark:
        return Outcome(str(options.out), facts, unchanged=True)

    # Held-out recordings come first, since there are few of them.
    shown = sorted(recordings, key=lambda recording: recording.split == "train")[: options.details]
    surveys = {each.name: check.surveyed(each) for each in progress.track(shown, "survey")}
    findings = {each.name: check.examine(each, surveys.get(each.name)) for each in recordings}
    marks = {name: check.marks_of(each) for name, each in surveys.items()}
    for finding in check.together(dataset, names, marks):
        findings[finding.recording].append(finding)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evdata.quality"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["anywhere"] = partial(without_location, dataset)
    page = environment.get_template("report.html").render(
        mark=mark,
        title=Path(dataset.location).absolute().name,
        dataset=dataset,
        recordings={recording.name: describe_recording(recording) for recording in recordings},
        findings=findings,
        details={
            each.name: sections.details(each, surveys[each.name], findings[each.name])
            for each in progress.track(shown, "report")
        },
        label_sets=sections.label_sets(recordings),
        doubtful=sections.doubtful(recordings),
        rigs=sections.rigs(dataset, recordings),
        card=card,
        scores=scores,
        scored=_pictures_in(options.run) if options.run else {},
        curves=card and card.history and plots.training_curves(card.history),
    )
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(page, "utf-8")
    return Outcome(str(options.out), facts)


def _pictures_in(run: Path) -> dict[str, str]:
    """Those that `eval` left, by caption."""
    return {
        caption: pictures.data_uri("image/png", (run / name).read_bytes())
        for name, caption in _CAPTIONS.items()
        if (run / name).exists()
    }


def _mark_of(path: Path) -> str | None:
    if not path.exists():
        return None
    with path.open(encoding="utf-8", errors="replace") as file:
        head = file.read(1000)
    if head and _MARK not in head:
        raise ConflictError(
            f"{path} is not an evdata report, and would be lost; give another --out"
        )
    return head.partition(_MARK)[2].partition('"')[0]
