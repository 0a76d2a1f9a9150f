"""The boards and their size limits. This module does no I/O."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

# An entry is an idea or a comment. The API limits the length of each entry, so these limits bound memory use.
MAX_BOARD_ENTRIES = 50_000
MAX_TOTAL_ENTRIES = 200_000
MAX_BOARDS = 10_000

INITIAL_IDEAS = (
    ("Start a tool library", "One drill for the whole street, and a ladder that reaches the gutters.", 5),
    ("Plant a rooftop garden", "Herbs and tomatoes first. Bees once the neighbours agree.", 8),
    ("Hold a monthly repair night", "Bring something broken and leave knowing how it works.", 3),
)


class BoardError(Exception):
    """A rejected request, with its HTTP status. The message is shown to the user or the agent."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Idea(Struct):
    id: int
    title: str
    details: str
    votes: int = 0
    comments: list[str] = []  # msgspec creates a new list for each instance.


class Board:
    """The ideas of one browser session, in insertion order. An id is never reused.

    Attributes:
        generation: The number of clears and restores, from which a page detects that its copy is stale.
    """

    def __init__(self) -> None:
        self.ideas: dict[int, Idea] = {}
        self.cleared_ideas: dict[int, Idea] = {}
        self.generation = 0
        self._last_id = 0
        self._entry_count = 0
        self._cleared_entry_count = 0
        for title, details, votes in INITIAL_IDEAS:
            self.add_idea(title, details).votes = votes
        self.add_comment(1, "The shed behind the hall has a free shelf.")

    @property
    def total_entry_count(self) -> int:
        return self._entry_count + self._cleared_entry_count

    def get_idea(self, id: int) -> Idea:
        if id not in self.ideas:
            raise BoardError(404, f"There is no idea with id {id}. List the ideas to see their ids.")
        return self.ideas[id]

    def add_idea(self, title: str, details: str) -> Idea:
        self._reserve_entries(1)
        self._last_id += 1
        idea = self.ideas[self._last_id] = Idea(self._last_id, title, details)
        return idea

    def add_vote(self, id: int) -> Idea:
        idea = self.get_idea(id)
        idea.votes += 1
        return idea

    def add_comment(self, id: int, text: str) -> Idea:
        idea = self.get_idea(id)
        self._reserve_entries(1)
        idea.comments.append(text)
        return idea

    def clear_ideas(self) -> int:
        """Move `ideas` to `cleared_ideas`, and return their count. On an empty board, change nothing."""
        idea_count = len(self.ideas)
        if idea_count:
            self.cleared_ideas, self.ideas = self.ideas, {}
            self._cleared_entry_count, self._entry_count = self._entry_count, 0
            self.generation += 1
        return idea_count

    def restore_ideas(self) -> int:
        """Move `cleared_ideas` to the start of `ideas`, and return their count."""
        idea_count = len(self.cleared_ideas)
        if not idea_count:
            raise BoardError(409, "There is no cleared board to restore.")
        self._reserve_entries(self._cleared_entry_count)
        self.ideas, self.cleared_ideas = self.cleared_ideas | self.ideas, {}
        self._cleared_entry_count = 0
        self.generation += 1
        return idea_count

    def _reserve_entries(self, entry_count: int) -> None:
        if self._entry_count + entry_count > MAX_BOARD_ENTRIES:
            raise BoardError(409, f"The limit is {MAX_BOARD_ENTRIES:,} ideas and comments. Clear the board.")
        self._entry_count += entry_count


class BoardCache:
    """The board of each session. When a limit is exceeded, the least recently used board is evicted."""

    def __init__(self) -> None:
        self._boards: OrderedDict[str, Board] = OrderedDict()
        self._entry_count = 0

    @contextmanager
    def open_board(self, session_id: str, *, create: bool) -> Iterator[Board]:
        """Yield the board of `session_id`, and then apply the limits. The block must not await."""
        if session_id not in self._boards:
            if not create:
                raise BoardError(410, "This board has expired. Reload the page to create a new one.")
            self._boards[session_id] = Board()
            self._entry_count += self._boards[session_id].total_entry_count
        self._boards.move_to_end(session_id)
        board = self._boards[session_id]
        initial_count = board.total_entry_count
        try:
            yield board
        finally:
            self._entry_count += board.total_entry_count - initial_count
            while len(self._boards) > MAX_BOARDS or self._entry_count > MAX_TOTAL_ENTRIES:
                _, evicted_board = self._boards.popitem(last=False)
                self._entry_count -= evicted_board.total_entry_count
