"""Records what the ranks of the user's own job do, and judges it as the job runs."""
