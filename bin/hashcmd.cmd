@python "%~dp0hashcmd" %*
