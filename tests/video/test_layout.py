from PIL import Image, ImageDraw

from cares.imaging.field_of_view import find_field_of_view
from cares_inference.video.layout import Layout
from tests.support.videos import view


def screen(time, left=140, side=(160, 128)):
    image = Image.new("RGB", (320, 144))
    image.paste(view(time).resize(side), (left, 8))
    return image


def test_a_steady_field_is_seldom_looked_for():
    layout = Layout()
    fields = [layout.field_of(screen(time)) for time in range(12)]
    assert len(set(map(id, fields))) == 2
    assert {one.box for one in fields} == {find_field_of_view(screen(0)).box}


def test_tissue_is_never_cut_off_by_the_field_of_an_earlier_frame():
    half_dark = screen(1)
    ImageDraw.Draw(half_dark).rectangle((140, 0, 230, 144), "black")
    layout, blank = Layout(), Image.new("RGB", (320, 144))
    for image in (blank, half_dark, screen(2), screen(3, left=20), screen(4, 10, (300, 128))):
        assert layout.field_of(image).box == find_field_of_view(image).box


def test_an_inset_over_the_tissue_is_noticed_within_three_seconds():
    layout = Layout()
    first, covered = layout.field_of(screen(0)), screen(1)
    ImageDraw.Draw(covered).rectangle((140, 90, 190, 136), (0, 160, 130))
    *_, last = (layout.field_of(covered) for _ in range(6))
    assert last.tissue.mean() < first.tissue.mean() - 0.08
