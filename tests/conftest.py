import os
import tempfile

# Set before DSPy is imported: no test may read the user's reply cache or download a price list.
_cache = tempfile.TemporaryDirectory(prefix="metareason-tests-")
os.environ["DSPY_CACHEDIR"] = _cache.name
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
