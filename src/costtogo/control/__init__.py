"""From a plant model to a controller: design, analysis, verdict and export."""
