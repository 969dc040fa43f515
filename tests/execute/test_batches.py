from harness.execute.batches import MAX_CASES, batches
from harness.generate.suite import recipe
from harness.judge.prepare import prepare_recipe
from harness.judge.prepared import Criteria


def test_each_cut_of_a_model_counts_towards_the_size_of_a_batch():
    graph = recipe("random/random_dtype=tf.float32,id=1,nodes=12,version=2")
    variants = prepare_recipe([Criteria()], graph)
    trials = 1 + len(variants[Criteria()].cuts)
    sizes = [len(batch) for batch in batches([(graph, variants)] * 100)]
    assert sum(sizes) == 100 and (max(sizes) - 1) * trials < MAX_CASES <= max(sizes) * trials
