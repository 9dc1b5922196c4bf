"""What the bundler cannot join must stop the server's start. The browser tests run what it makes."""

import pytest

from worker.web.bundle import bundle


@pytest.mark.parametrize(
    ("other", "says"),
    [
        ("export const b = 1, a = 2;", "imports a, which views/other.js does not export"),
        ("export let a = 1;", "cannot be bundled: export let"),
        ('import "../main.js";', "main.js imports itself"),
    ],
)
def test_what_would_not_run_as_modules_do_is_refused(other, says):
    with pytest.raises(ValueError, match=says):
        bundle({"main.js": 'import { a as c } from "./views/other.js";', "views/other.js": other}, "main.js")
