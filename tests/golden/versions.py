"""The declared versions, which are all that the golden tests import from the library."""

from dissensus.provenance.versions import MODE_VERSIONS, STAGE_VERSIONS, SUMMARY_BACKEND_VERSIONS


def get_declared_versions(names):
    """Return the version of each stage, mode or summary back end in `names`."""
    versions = STAGE_VERSIONS | MODE_VERSIONS | SUMMARY_BACKEND_VERSIONS
    return {name: versions[name] for name in names}
