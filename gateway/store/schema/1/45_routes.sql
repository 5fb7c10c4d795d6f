-- What a discovered route's first prompt looked like, as hashes: it outlives the logged requests.
CREATE TABLE route_sketches (route TEXT PRIMARY KEY, sketch TEXT NOT NULL);
