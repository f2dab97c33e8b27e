"""Operating system services and file formats: processes, threads, locks, JSON Schema and TSV."""
