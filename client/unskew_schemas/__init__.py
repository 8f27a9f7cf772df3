"""The options, results and resources of the API. They need only pydantic."""
