from keeploop.cli import campaign

campaign()
