import re

from hypothesis import given
from hypothesis import strategies as st

from harness.cases.case import Recipe
from harness.export.names import by_suite, name_of
from harness.generate.suite import builtin_labels


@given(st.text() | st.sampled_from(["DISABLED_a/DISABLED_b", "Setup/x", "9/\udc80", "a" * 1000]))
def test_any_label_gives_a_name_that_tradefed_parses_and_the_runner_can_print(label):
    assert re.fullmatch(r"[a-z][a-z0-9_]*\.[a-z0-9_]+", name_of(label)) and len(name_of(label)) < 200


def test_labels_that_differ_only_in_punctuation_get_names_of_their_own():
    labels = [*builtin_labels(), "a/a_x=-1", "a/a_x=1", "a/a_x=[1]", "a/a_x=1."]
    assert len(set(map(name_of, labels))) == len(labels)


def test_a_name_stays_the_same_from_release_to_release():
    assert name_of("add/add_dtype=tf.float32,shape=[1,3]") == "add.dtype_tf_float32_shape_1_3_974817f9f6"


def test_a_suites_tests_come_together_in_the_order_given():
    recipes = (Recipe(label, None, label) for label in "b/2 a/1 b/1 c a/0".split())
    assert [recipe.label for recipe in by_suite(recipes)] == "b/2 b/1 a/1 a/0 c".split()
