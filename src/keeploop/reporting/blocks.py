"""The elements of a report. A workflow builds its sections once, and they render as both HTML and Markdown.

Every string is plain text, which the renderers escape. A bare string among the blocks is a paragraph.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass
class Strong:
    """A paragraph in bold."""

    text: str


@dataclass
class Bullets:
    """An unordered list. An empty one renders as "None."."""

    items: Sequence[str]


@dataclass
class Facts:
    """Values by label."""

    values_by_label: Mapping[str, str]
    is_bulleted: bool = True  # in Markdown; otherwise the lines form one paragraph


@dataclass
class Table:
    """A table. HTML aligns numeric columns to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass
class Code:
    """Preformatted text. HTML highlights the language "diff"."""

    text: str
    language: str = ""


@dataclass
class LineChart:
    """A chart of up to six series on one scale."""

    title: str
    series: Mapping[str, Sequence[tuple[float, float]]]  # (x, y) points by name
    x_label: str = "Trial"
    reference_lines: Mapping[str, float] = field(default_factory=dict)  # y by label, such as a threshold


@dataclass
class Estimate:
    """One row of an `EstimateChart`."""

    label: str
    value: float | None
    interval: Sequence[float] | None = None
    note: str = ""  # such as "excluded: the guard failed"

    @property
    def is_uncertain(self) -> bool:
        """Whether the interval has a nonzero width."""
        return len(set(self.interval or ())) > 1


@dataclass
class EstimateChart:
    """Values with their 95% intervals, plotted against zero."""

    title: str  # what the values are, such as "Loss when removed"
    rows: Sequence[Estimate]
    unit: str = ""


@dataclass
class Image:
    """One image of an `ImageRow`."""

    relative_path: str  # from the Markdown report, which links to it
    data: bytes  # which the HTML report embeds
    media_type: str = "image/png"


@dataclass
class ImageRow:
    """Images side by side."""

    title: str
    images_by_caption: Mapping[str, Image]  # such as Before and After


@dataclass
class TreeNode:
    """One item of a `Tree`."""

    label: str
    status: str = ""  # one or two words
    detail: str = ""  # may have several lines
    is_success: bool | None = None  # None: `status` is neither a success nor a failure
    children: Sequence[TreeNode] = ()


@dataclass
class Tree:
    """A nested list."""

    nodes: Sequence[TreeNode]


@dataclass
class Section:
    """A heading and its blocks. Inside another section, it is a subsection."""

    title: str
    blocks: Sequence[Block]
    is_collapsed: bool = False  # HTML shows only the title until it is expanded


@dataclass
class CheckSummary:
    """The result of a check in a few words, shown under the headline."""

    name: str
    result: str
    is_success: bool | None = None  # None: nothing was checked


@dataclass
class ScoreDescription:
    """What a campaign's values measure."""

    name: str  # such as "Composite score"
    caveat: str = ""  # shown beside the headline, such as "Model-judged: no command measured it."
    checks: Sequence[CheckSummary] = ()  # the workflow's own; one named Guard or Holdout replaces the default


type Block = str | Strong | Bullets | Facts | Table | Code | LineChart | EstimateChart | ImageRow | Tree | Section
