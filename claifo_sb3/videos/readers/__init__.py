"""One reader for each source format. A reader yields ``FrameStream`` objects and reads only images and timing."""
