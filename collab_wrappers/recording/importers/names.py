"""Recognition of trackers' column names."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

ROLES = {  # in the order of preference
    "time": "time t seconds sec timestamp timestep step frame times datetime frameidx frameindex "
    "frameid frameno framenum framenumber recordingtime trialtime positiont timesec timems fr date",
    "agent": "agent agentid individual individuals individualid individuallocalidentifier identity "
    "animal animalid track trackid trackname player playerid subject subjectid robot robotid "
    "particle objectid name id displayname fish fishid mouse mouseid bird birdid",
    "episode": "episode episodeid trial run",
    "part": "bodypart bodyparts keypoint keypoints node",
}
_DEGREES = {"lon": "x", "long": "x", "lng": "x", "longitude": "x", "lat": "y", "latitude": "y"}
_AXES = _DEGREES | {"easting": "x", "northing": "y"}
_AXIS = rf"(?P<axis>[xyz]|{'|'.join(_AXES)})"
_UNIT = re.compile(r"_(px|pixels?|[cmuµ]m|deg)$|(?<=_[xyz])_m$")  # In `x_m`, m may be an agent.
_TRAILING_UNIT = re.compile(r"\s*([(\[].*[)\]]|/\s*([cmkuµ]?m|px|pixels?|deg|m?s|sec))$")
_BOX_PREFIX = re.compile(r"^(bbox|bb|box)")
_COORDINATE_PATTERNS = (
    rf"(?i){_AXIS}(?P<owner>\d*)",
    rf"(?i)(?P<owner>.+)[-_. :]{_AXIS}",
    rf"(?i){_AXIS}[-_. #](?P<owner>.+)",
    r"(?i)(?P<axis>[xyz])(?P<owner>pos|position|coord|coordinate)",
    r"(?P<owner>pos|c)(?P<axis>[xyz])",
    r"(?P<owner>.*[a-z\d])(?P<axis>[XYZ])",
)
_NON_POSITION = re.compile(
    r"vel|velocity|speed|acc|accel|acceleration|linear|angular|twist|orientation|rotation|rot|"
    r"heading|force|size|error|std|sd|diff|delta|mag|magnetic|gyro|gravity"
)
_POSITION = re.compile(r"pos|pose|position|location|coord|coordinate|utm")
_BODY_PART = re.compile(
    r"(left|right|[lr]|front|hind|mid)?(head|tail|nose|snout|ear|eye|neck|spine|body|thorax|abdomen|"
    r"centroid|cent(er|re)|shoulder|hip|paw|leg|wing|beak)(base|tip|end|cent(er|re)|left|right|[lr])?\d*"
)


class Coordinate(NamedTuple):
    """A parsed column name: whose position the column holds, and along which axis."""

    owner: str  # an agent, a body part, both, or nothing
    axis: str
    degrees: bool
    unit: str


def normalize_text(text: str) -> str:
    """Return `text` in Unicode NFC, with its whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _strip_unit(name: str) -> str:
    """Return `name` without a comment sign, or a unit in brackets or after a slash."""
    return _TRAILING_UNIT.sub("", normalize_text(name).lstrip("# "))


def to_key(name: str) -> str:
    """Return the letters and digits of the column `name`, without its unit, in lower case."""
    return re.sub(r"[\W_]", "", _strip_unit(name)).casefold()


def find_role(name: str) -> str | None:
    """Return the key of `ROLES` that the column `name` matches, or None."""
    return next((role for role, names in ROLES.items() if to_key(name) in names.split()), None)


def parse_coordinate(name: str) -> Coordinate | None:
    """Return the coordinate that the column `name` denotes, or None.

    >>> parse_coordinate("fish 2_Y (cm)"), parse_coordinate("location-lat").axis
    (Coordinate(owner='fish 2', axis='y', degrees=False, unit='(cm)'), 'y')
    """
    stem = _UNIT.sub("", _strip_unit(name))
    matches = (re.fullmatch(pattern, stem) for pattern in _COORDINATE_PATTERNS)
    match = next(filter(None, matches), None)
    axis = match["axis"].lower() if match else ""
    unit = normalize_text(name).lstrip("# ").removeprefix(stem).strip()
    return match and Coordinate(match["owner"], _AXES.get(axis, axis), axis in _DEGREES, unit)


def find_box_columns(header: Sequence[str]) -> list[int]:
    """Return the indices of a bounding box's left, top, width and height, or [] if one is missing."""
    keys = [_BOX_PREFIX.sub("", to_key(name)) for name in header]
    keys = [{"w": "width", "h": "height"}.get(name, name) for name in keys]
    fields = ("left", "top", "width", "height")
    return [keys.index(field) for field in fields] if set(fields) <= set(keys) else []


def _split_words(name: str) -> list[str]:
    return re.split(r"[\W_]+", name.casefold())


def is_position(owner: str) -> bool:
    """Return whether the x and y of `owner` are a position, and not a velocity or the like."""
    return not any(map(_NON_POSITION.fullmatch, _split_words(owner)))


def is_whole_agent(owner: str) -> bool:
    """Return whether `owner` is generic, like `pose`, and names neither an agent nor a body part."""
    return not owner or all(map(_POSITION.fullmatch, _split_words(owner)))


def split_owner(owner: str) -> tuple[str, str]:
    """Return the agent and the body part in `owner`, split at a colon or a known body part.

    >>> split_owner("mouse 1_left_ear"), split_owner("tail"), split_owner("predator_0")
    (('mouse 1', 'left_ear'), ('', 'tail'), ('predator_0', ''))
    """
    if ":" in owner:
        agent, _, part = owner.partition(":")
        return agent, part
    for start in [0, *(match.end() for match in re.finditer(r"[-_. ]", owner))]:
        if _BODY_PART.fullmatch(to_key(owner[start:])):
            return owner[: max(start - 1, 0)], owner[start:]
    return owner, ""
