"""The host of a URL, and the documentation sites that `WebFetch` reads with no rule."""

from __future__ import annotations

import posixpath
import re

from policyfuzz.base.text import names_in
from policyfuzz.claude_code.settings.paths import is_under

_URL = re.compile(r"\s*(?:[A-Za-z][\w+.-]*:[/\\]*)?(?:[^/?#\\]*@)?(\[[^\]]*\]|[^/?#\\:]*)(?::\d*)?([^?#]*)")
# Each was seen to need no prompt, and there may be more. A subdomain of one still asks.
_DOCUMENTATION = names_in("""
    agentskills.io angular.io asp.net blazor.net bun.sh claude.com/docs cloud.google.com code.claude.com cypress.io
    d3js.org dev.mysql.com devcenter.heroku.com developer.android.com developer.apple.com developer.mozilla.org
    doc.rust-lang.org docs.aws.amazon.com docs.djangoproject.com docs.flutter.dev docs.netlify.com docs.oracle.com
    docs.python.org docs.spring.io docs.stripe.com docs.swift.org docs.unity.com docs.unrealengine.com
    dotnet.microsoft.com en.cppreference.com expressjs.com fastapi.tiangolo.com flask.palletsprojects.com
    getbootstrap.com git-scm.com github.com/anthropics gradle.org graphql.org hibernate.org httpd.apache.org jestjs.io
    jquery.com jupyter.org keras.io kotlinlang.org kubernetes.io laravel.com learn.microsoft.com matplotlib.org
    maven.apache.org modelcontextprotocol.io nextjs.org nginx.org nodejs.org numpy.org pandas.pydata.org
    platform.claude.com prisma.io pytorch.org react.dev reactnative.dev reactrouter.com redis.io redux.js.org
    requests.readthedocs.io ruby-doc.org scikit-learn.org selenium.dev spark.apache.org symfony.com tailwindcss.com
    threejs.org tomcat.apache.org vercel.com/docs vuejs.org webpack.js.org www.ansible.com www.docker.com
    www.mongodb.com www.php.net www.postgresql.org www.sqlite.org www.tensorflow.org www.terraform.io
    www.typescriptlang.org
""")


def host_and_path(url: str) -> tuple[str, str]:
    found = _URL.match(url)
    assert found  # every part is optional
    return found[1].lower(), found[2]


def is_documentation(url: str) -> bool:
    host, path = host_and_path(url)
    place = host + posixpath.normpath("/" + path.lstrip("/"))
    return any(is_under(place, site) for site in _DOCUMENTATION)
