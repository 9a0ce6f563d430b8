"""The tools that come with turnwheel: the workspace, and image generation."""
