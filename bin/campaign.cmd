@python "%~dp0campaign" %*
