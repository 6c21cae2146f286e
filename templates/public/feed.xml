<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
<id>{{ id }}</id>
<title>{{ name }}</title>
<author><name>{{ name }}</name></author>
<link href="{{ url }}"/>
<link rel="self" href="{{ url }}/feed.xml"/>
<updated>{% if let Some(newest) = entries.first() %}{{ newest.at }}{% else %}1970-01-01T00:00:00Z{% endif %}</updated>
{% for entry in entries %}<entry><id>{{ id }}-{{ entry.id }}</id><title>{{ entry.title }}</title><link href="{{ entry.url }}"/><updated>{{ entry.at }}</updated><summary>{{ entry.summary }}</summary></entry>
{% endfor %}</feed>
