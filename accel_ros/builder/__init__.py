"""A package and firmware in, installed artefacts out. `package.build` tells the story."""
