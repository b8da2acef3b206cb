"""The migration of results from release 0.4.0, which kept stamps and no fingerprint records.

It adds a record for each file of that release, and changes none of those files. A run, download or
fetched model that passes verification is current. Other outputs are stale, and are made again.
"""

from dissensus.config import Config
from dissensus.migration.changes import SENTINEL_PATTERNS, Migration
from dissensus.provenance.records import read_record
from dissensus.workflow.params import get_result_paths


def plan_migration(config: Config) -> Migration:
    """Return the migration of the config's results directory, which is empty if none is due."""
    results_directory = get_result_paths(config).directory
    sentinels = (path for glob in SENTINEL_PATTERNS for path in results_directory.glob(glob))
    migration = Migration()
    if not all(map(read_record, sentinels)):
        # Imported only now, since parsing the Snakefile must not wait for pandas.
        from dissensus.migration.adoption import adopt_outputs
        from dissensus.migration.inventory import claim_outputs

        claim_outputs(results_directory, migration)
        adopt_outputs(config, migration)
    return migration
