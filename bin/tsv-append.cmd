@python "%~dp0tsv-append" %*
