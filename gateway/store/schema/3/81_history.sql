-- Format 1 didn't tell the console from the commands.
UPDATE events SET source = 'command', user_name = 'an operator, or from the console'
WHERE source = 'operator';
