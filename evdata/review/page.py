"""The labelling page: the video that has the boxes, beside a second one in step with it."""

from collections.abc import Sequence
from itertools import cycle
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

from evdata.core.errors import FormatError

VIDEO, COMPANION, BOXES = "video", "companion", "box"
RATE_HZ = 25
"""Clips play one labelled instant a frame, at a rate whose frame times browsers hold exactly."""

INSTRUCTIONS = """\
<p>Correct the boxes on the left video. The right one shows the same instants.</p>
<ul>
<li>Drag a box to move or resize it. That adds a keyframe, and the frames between keyframes follow.
<li>To add an object, choose its class and draw it. End its track with Toggle Interpolation.
<li>A step is 10 frames, until you set Video hop size to 1 in the settings at the bottom left.
<li>Select a wrong track and press Backspace to delete it.
<li>Submit vouches for the whole clip, also where it has no boxes. Skip leaves it unreviewed.
</ul>"""

_COLOURS = ("#39d353", "#ff7b29", "#ff4fd8", "#ffd60a", "#00c2c7", "#ff453a")
_CONFIG = f"""\
<View>
  <Style>.companion .lsf-timeline {{{{ display: none }}}}</Style>
  <Header value="$title" size="5"/>
  <Labels name="class" toName="{VIDEO}">{{labels}}
  </Labels>
  <View style="display: flex; gap: 12px">
    <View style="flex: 3; min-width: 0">
      <Video name="{VIDEO}" value="${VIDEO}" sync="clip" frameRate="{RATE_HZ}" height="480"/>
      <VideoRectangle name="{BOXES}" toName="{VIDEO}"/>
    </View>
    <View className="companion" style="flex: 2; min-width: 0">
      <Video name="{COMPANION}" value="${COMPANION}" sync="clip" frameRate="{RATE_HZ}" \
height="480"/>
    </View>
  </View>
</View>"""


def config(classes: Sequence[str]) -> str:
    check_classes(classes)
    labels = (
        f"\n    <Label value={quoteattr(name)} background={quoteattr(colour)}/>"
        for name, colour in zip(classes, cycle(_COLOURS))
    )
    return _CONFIG.format(labels="".join(labels))


def check_classes(classes: Sequence[str]) -> None:
    for name in classes:
        # Label Studio would replace a word after $ by the task's data of that name.
        if "$" in name or not name.isprintable() or not name.strip():
            raise FormatError(
                f"Label Studio cannot show the class {name!r}; change it with `evdata label rename`"
            )


def classes_in(config: str) -> list[str]:
    return [label.attrib["value"] for label in ElementTree.fromstring(config).iter("Label")]
