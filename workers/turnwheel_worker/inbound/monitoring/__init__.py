"""What operators see of a worker and its fleet: metrics, health and the checks of `turnwheel doctor`."""
