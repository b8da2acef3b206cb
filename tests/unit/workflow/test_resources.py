from dissensus.workflow.resources import estimate_model_resources, select_training_threads


def create_sparse_file(path, byte_count):
    with path.open("wb") as file:
        file.truncate(byte_count)
    return path


def test_estimate_grows_with_the_model_the_table_and_the_attempt(tmp_path):
    small = create_sparse_file(tmp_path / "small", 10**7)
    large = create_sparse_file(tmp_path / "large", 10**9)

    def get_resources(model, table, attempt=1):
        return estimate_model_resources([model], table, 9, uses_gpu=True).scale_for_attempt(attempt)

    baseline = get_resources(small, small)
    for arguments in ((large, small), (small, large), (small, small, 2)):
        resources = get_resources(*arguments)
        assert all(resources[key] > baseline[key] for key in ("mem_mb", "runtime"))
    assert get_resources(large, large, 3)["runtime"] == 24 * 60


def test_only_small_jobs_share_a_small_machine(tmp_path):
    small = create_sparse_file(tmp_path / "small", 10**4)
    large = create_sparse_file(tmp_path / "large", 10**9)
    thread_counts = [select_training_threads(small, small, cores) for cores in (2, 8, 64, None)]
    assert thread_counts == [1, 2, 4, 4]
    other_inputs = [(large, small), (small, large), (tmp_path / "absent", small)]
    assert [select_training_threads(*paths, 2) for paths in other_inputs] == [4, 4, 4]
