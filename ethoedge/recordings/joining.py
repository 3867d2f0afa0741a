"""Which runs are one recording: parts in consecutive files, overlapping downloads, and clocks that restart."""

from collections.abc import Iterable
from dataclasses import replace

from ethoedge.core.errors import UserError
from ethoedge.core.times import in_own_form
from ethoedge.recordings.identity import name_of
from ethoedge.recordings.notes import FileNote
from ethoedge.recordings.overlaps import Conflict, merged
from ethoedge.recordings.pieces import Piece
from ethoedge.recordings.runs import SortedRun, sorted_runs, without_repeated_rows
from ethoedge.recordings.store import SampleStore
from ethoedge.signals.cadence import PAUSE_SECONDS

_REPEATED = "rows repeat others exactly, and count once"


class RunJoiner:
    """Joins the pieces of a study.

    Args:
        label_names: The study's, by code.

    Attributes:
        notes: On the rows that were there twice.
    """

    def __init__(self, label_names: list[str]) -> None:
        self._label_names = label_names
        self.notes: list[FileNote] = []

    def join(self, pieces: Iterable[Piece]) -> list[SortedRun]:
        """The recordings in `pieces`. Those with no dates keep the order of their files."""
        by_source: dict[tuple, list[SortedRun]] = {}
        for piece in pieces:
            runs = sorted_runs(piece)
            self._note_repeats(runs[0], piece.rows - sum(run.store.rows for run in runs))
            is_dated = piece.form.clock != "relative"
            by_source.setdefault((piece.key, piece.form.channels, is_dated), []).extend(map(self._once_each, runs))

        by_animal: dict[tuple[str, str, bool], list[SortedRun]] = {}
        for (key, _, is_dated), runs in by_source.items():
            joined = self._join_dated(runs) if is_dated else self._join_undated(runs)
            by_animal.setdefault((key.animal, "" if key.animal else key.tag, is_dated), []).extend(joined)
        recordings = []
        for (_, _, is_dated), runs in by_animal.items():
            recordings += self._without_copies(runs) if is_dated else runs
        return recordings

    def _once_each(self, run: SortedRun) -> SortedRun:
        if not run.has_ties:
            return run
        store = without_repeated_rows(run.store)
        self._note_repeats(run, run.store.rows - store.rows)
        return run.holding(store)

    def _join_dated(self, runs: list[SortedRun]) -> list[SortedRun]:
        first, *later_runs = sorted(runs, key=lambda run: run.start)
        joined = [first]
        for run in later_runs:
            try:
                joined[-1] = self._merged(joined[-1], run)
            except Conflict as conflict:
                if conflict.partly_same or not _was_set_back_a_little(joined[-1], run):
                    raise _conflict_error(joined[-1], run, conflict.time) from None
                joined.append(replace(run, continues=True))
        return joined

    def _join_undated(self, runs: list[SortedRun]) -> list[SortedRun]:
        """Each recording counts from its own start, so a run that fits no earlier one is another recording."""
        joined: list[SortedRun] = []
        for run in runs:
            if self._merges_into(joined, run):
                continue
            is_next_file = bool(joined) and joined[-1].store.extents[-1].path != run.store.path
            if not (is_next_file and run.key.recording):
                joined.append(run)
            elif run.form.untimed_hz and run.form.untimed_hz == joined[-1].form.untimed_hz:
                _shift(run.store, joined[-1].end + 1 / run.form.untimed_hz)
                joined[-1] = joined[-1].with_other(run, joined[-1].store + run.store)
            else:
                raise _conflict_error(joined[-1], run, max(joined[-1].start, run.start))
        if not runs[0].key.recording and len({run.store.path for run in joined}) > 1:
            return [replace(run, key=run.key._replace(recording=name_of(run.store.path))) for run in joined]
        return joined

    def _merges_into(self, joined: list[SortedRun], run: SortedRun) -> bool:
        """A run may go on from the latest recording, or be a copy of any that starts as it does."""
        for place in reversed(range(len(joined))):
            earlier = joined[place]
            if place < len(joined) - 1 and (earlier.start, earlier.first_values) != (run.start, run.first_values):
                continue
            try:
                joined[place] = self._merged(earlier, run)
            except Conflict as conflict:
                if conflict.partly_same:
                    raise _conflict_error(earlier, run, conflict.time) from None
            else:
                return True
        return False

    def _without_copies(self, runs: list[SortedRun]) -> list[SortedRun]:
        """An animal has one life, whatever its recordings, tags and columns are."""
        finished: list[SortedRun] = []
        going_on: list[SortedRun] = []
        for run in sorted(runs, key=lambda run: run.start):
            finished += [earlier for earlier in going_on if earlier.end < run.start]
            going_on = [earlier for earlier in going_on if earlier.end >= run.start]
            for place, earlier in enumerate(going_on):
                both = self._merged_if_copies(earlier, run)
                if both:
                    going_on[place] = both
                    break
            else:
                going_on.append(run)
        return finished + going_on

    def _merged_if_copies(self, earlier: SortedRun, run: SortedRun) -> SortedRun | None:
        if (earlier.key, earlier.form.channels) == (run.key, run.form.channels):
            return None  # These have been compared.
        if earlier.form.channels != run.form.channels:
            if earlier.end - run.start > PAUSE_SECONDS:
                raise _conflict_error(earlier, run, run.start)
            return None
        try:
            both = self._merged(earlier, run)
        except Conflict as conflict:
            raise _conflict_error(earlier, run, conflict.time) from None
        return both if both.store.rows < earlier.store.rows + run.store.rows else None

    def _merged(self, earlier: SortedRun, run: SortedRun) -> SortedRun:
        first, second = sorted([earlier, run], key=lambda one: one.start)
        store = merged(first.store, second.store, self._label_names)
        self._note_repeats(run, first.store.rows + second.store.rows - store.rows)
        return earlier.with_other(run, store)

    def _note_repeats(self, run: SortedRun, rows: int) -> None:
        if rows:
            self.notes.append(FileNote(run.store.path, _REPEATED, rows))


def _was_set_back_a_little(earlier: SortedRun, run: SortedRun) -> bool:
    """As a logger does when a GPS fix corrects its clock."""
    is_same_file = earlier.store.extents[-1].path == run.store.path
    return is_same_file and earlier.end - run.start <= PAUSE_SECONDS and run.end > earlier.end


def _shift(store: SampleStore, seconds: float) -> None:
    for part in store.parts():
        part.replace_times(part.times() + seconds)


def _conflict_error(earlier: SortedRun, run: SortedRun, time: float) -> UserError:
    row = min(earlier.store.row_at(time), earlier.store.rows - 1)
    paths = list(dict.fromkeys([earlier.store[row : row + 1].path, run.store.path]))
    if len(paths) == 1:
        mend = "if it holds several animals, name their column with --columns animal=NAME; if its clock was set back, "
        mend += "correct the times or take one part out"
    else:
        mend = "leave one out, or if they are different animals, say so with --pattern, as in --pattern '{animal}.csv'"
    return UserError(
        f"{' and '.join(map(str, paths))}: {run.key.animal or run.key.tag} has differing samples for the same time, "
        f"{in_own_form(time, run.form.clock)}; {mend}"
    )
