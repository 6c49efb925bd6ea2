"""Sphinx configuration: sphinx-build -W docs build/docs"""

project = "claifo-sb3"
author = "The claifo-sb3 contributors"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.viewcode"]

# The pages link to headings by GitHub's anchors, so that they can also be read in the repository.
myst_heading_anchors = 3

autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
autodoc_inherit_docstrings = False
add_module_names = False
maximum_signature_line_length = 100

html_theme = "sphinx_rtd_theme"
html_show_copyright = False
html_static_path = ["static"]
html_css_files = ["tables.css"]
