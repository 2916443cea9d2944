"""In-memory AWS services on a virtual clock. With moto, one idle simulated day would take 17 seconds."""
