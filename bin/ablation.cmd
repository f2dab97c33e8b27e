@python "%~dp0ablation" %*
