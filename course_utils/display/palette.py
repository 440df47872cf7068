"""The colours of scores and of methods.

The named colours are Okabe and Ito's, which are distinguishable with colour-vision deficiency.
"""

import zlib

BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
PINK, SKY_BLUE, RED = "#CC79A7", "#56B4E9", "#D55E00"
GREY = "#888888"
MAX_OPACITY = 0.55  # text on a shaded background must stay legible in light and dark themes

# Past Okabe and Ito's, each colour was chosen as the farthest in CIELAB from those before it, with
# a lightness that is visible on white and on black. BLUE is reserved for values of no method.
METHOD_COLORS = {
    "attricot": ORANGE,
    "attricot-guided": RED,
    "attricot-2x": "#776611",
    "attricot-screened": "#EE9977",
    "flow": "#994433",
    "saliency": GREEN,
    "input-x-gradient": "#88BB22",
    "integrated-gradients": "#006666",
    "attention": SKY_BLUE,
    "occlusion": PINK,
    "thought-anchors": "#8855DD",
    "context-cite": "#9999FF",
    "prompting": "#99AA66",
    "shapley": "#CC1199",
    "total-effect": "#007700",
    "corruption": "#FF3366",
    "resampling": "#00CC66",
    "early-answering": "#EE77EE",
    "random": "#A0A0A0",
    "recency": "#606060",
}
OTHER_METHOD_COLORS = [
    *("#BB0011", "#775599", "#AA2255", "#336633", "#55BBBB", "#885566"),
    *("#BBAADD", "#AA9922", "#0077FF", "#EE6655", "#EE5599"),
]


def get_score_color(normalized_score: float) -> str:
    """Return the background for a score in [-1, 1] as #rrggbbaa, for CSS and Matplotlib."""
    alpha = round(255 * MAX_OPACITY * abs(normalized_score))
    return f"{ORANGE if normalized_score > 0 else BLUE}{alpha:02x}"


def get_method_color(method_name: str) -> str:
    """Return the colour that a method has in every plot.

    Args:
        method_name: A method's name, as in a study's results. Options, as in
            "saliency(pool='max')", do not change the colour. The colour of `inseq:NAME` or of a
            user's function depends only on the name, and is never that of a built-in method.

    Returns:
        The colour as #rrggbb, for Matplotlib or CSS.
    """
    name = strip_method_options(method_name)
    checksum = zlib.crc32(name.encode(errors="replace"))  # hash() differs between processes
    return METHOD_COLORS.get(name, OTHER_METHOD_COLORS[checksum % len(OTHER_METHOD_COLORS)])


def strip_method_options(method_name: str) -> str:
    return method_name.partition("(")[0].strip()
