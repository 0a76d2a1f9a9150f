"""The actions of the board's API. Each class is a request body, which msgspec validates."""

from itertools import islice
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict

from .board import Board, Idea

type Json = dict[str, Any]


class BoardAction(Struct, forbid_unknown_fields=True):
    def apply_to(self, board: Board) -> Json:
        raise NotImplementedError


class LoadBoard(BoardAction):
    def apply_to(self, board: Board) -> Json:
        return _serialize_board(board)


class SearchIdeas(BoardAction):
    query: Annotated[str, Meta(max_length=120)] = ""
    limit: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None

    def apply_to(self, board: Board) -> Json:
        query = self.query.casefold()
        ideas = (idea for idea in board.ideas.values() if query in f"{idea.title}\n{idea.details}".casefold())
        return {"ideas": [_serialize_idea(idea) for idea in islice(ideas, self.limit)]}


class AddIdea(BoardAction):
    title: Annotated[str, Meta(max_length=120, pattern=r"\S")]
    details: Annotated[str, Meta(max_length=500)] = ""

    def apply_to(self, board: Board) -> Json:
        return _serialize_change(board, board.add_idea(self.title, self.details))


class AddVote(BoardAction):
    id: int

    def apply_to(self, board: Board) -> Json:
        return _serialize_change(board, board.add_vote(self.id))


class AddComment(BoardAction):
    idea: int
    text: Annotated[str, Meta(max_length=500, pattern=r"\S")]

    def apply_to(self, board: Board) -> Json:
        return _serialize_change(board, board.add_comment(self.idea, self.text))


class ReadComments(BoardAction):
    id: int

    def apply_to(self, board: Board) -> Json:
        return {"id": self.id, "comments": list(board.get_idea(self.id).comments)}


class ClearBoard(BoardAction):
    def apply_to(self, board: Board) -> Json:
        return {"count": board.clear_ideas(), "board": _serialize_board(board)}


class RestoreBoard(BoardAction):
    def apply_to(self, board: Board) -> Json:
        return {"count": board.restore_ideas(), "board": _serialize_board(board)}


ACTIONS: dict[str, type[BoardAction]] = {
    "load": LoadBoard,
    "search": SearchIdeas,
    "add": AddIdea,
    "vote": AddVote,
    "comment": AddComment,
    "comments": ReadComments,
    "clear": ClearBoard,
    "restore": RestoreBoard,
}


def _serialize_idea(idea: Idea) -> Json:
    return asdict(idea) | {"comments": len(idea.comments)}


def _serialize_change(board: Board, idea: Idea) -> Json:
    return {"generation": board.generation, "idea": _serialize_idea(idea)}


def _serialize_board(board: Board) -> Json:
    return {
        "generation": board.generation,
        "restorable": bool(board.cleared_ideas),
        "ideas": [_serialize_idea(idea) for idea in board.ideas.values()],
    }
