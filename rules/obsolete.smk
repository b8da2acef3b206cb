# Deletes the outputs that the config no longer asks for: the weights that `keep_weights` leaves
# out, and the tables of summaries once no dataset has any.

EXCLUDED_PATHS = [
    run.weights for run in RUNS if not CONFIG.keeps_weights(run.key.mode, run.key.seed)
]
if not SUMMARIZED_DATASETS:
    EXCLUDED_PATHS += SUMMARY_TABLES
OBSOLETE_PATHS = [path for path in EXCLUDED_PATHS if MIGRATION.read_record(path)]
CLEANUP = [RESULTS.cleanup_marker] if OBSOLETE_PATHS else []


rule remove_obsolete:
    output:
        marker=RESULTS.cleanup_marker,
    log:
        RESULTS.logs / "remove_obsolete.log",
    # Before any training, which may need the disk space.
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=bind_settings(),
        call=bind_call("remove_obsolete", "cleanup", None, lambda wildcards: ({}, OBSOLETE_PATHS)),
    shell:
        RUN_JOB
