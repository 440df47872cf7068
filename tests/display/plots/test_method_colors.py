import os
import subprocess
import sys

from display.sample_results import close_figures  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex

import course_utils as cu
from course_utils.display.palette import METHOD_COLORS


def get_legend_colors(ax):
    handles, labels = ax.get_legend_handles_labels()
    names = [label.split()[0] for label in labels]
    return {name: to_hex(handle.get_color()) for name, handle in zip(names, handles, strict=True)}


def plot_methods(names):
    return cu.plot_curve({name: cu.Curve(name, "m", {}, {3: [1.0]}) for name in names})


def test_built_in_methods_have_distinct_colors():
    assert len({cu.get_method_color(name) for name in cu.METHODS}) == len(cu.METHODS)


def test_a_method_has_one_color_in_every_plot():
    trial = cu.recorded("trial")
    colors = get_legend_colors(cu.plot_curves(trial))
    assert len(set(colors.values())) == len(colors) > 6
    assert get_legend_colors(cu.plot_cost(trial)).items() >= colors.items()
    subset = list(colors)[::-2]
    assert get_legend_colors(plot_methods(subset)) == {name: colors[name] for name in subset}
    bars = cu.plot_estimates(dict.fromkeys(colors, cu.rate([True]))).patches
    assert [to_hex(bar.get_facecolor()) for bar in bars] == list(colors.values())
    removal_colors = [to_hex(bar.get_facecolor()) for bar in cu.plot_flips(trial).patches]
    assert removal_colors == [colors[name] for name in ("attricot", "random", "recency")]


def test_options_change_the_line_style_and_not_the_color():
    plain, with_options = plot_methods(["saliency", "saliency(pool='max')"]).lines
    assert plain.get_color() == with_options.get_color()
    assert plain.get_linestyle() != with_options.get_linestyle()


def test_a_coinciding_method_does_not_hide_attricot():
    attricot, flow = plot_methods(["attricot", "flow"]).lines
    assert attricot.get_linewidth() > 2 * flow.get_linewidth()
    assert attricot.get_zorder() < flow.get_zorder() and flow.get_fillstyle() == "none"


@given(st.text())
def test_other_methods_never_get_a_built_in_color(name):
    assert cu.get_method_color(f"inseq:{name}") not in METHOD_COLORS.values()


def test_the_color_of_a_users_function_is_the_same_in_every_process():
    names = ["my_method", "inseq:deeplift", "inseq:gradient_shap"]
    code = f"import course_utils as cu; print(*map(cu.get_method_color, {names}))"
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == list(map(cu.get_method_color, names))
