"""What `why` finds out: the incidents asked about, their cost and their fix."""
