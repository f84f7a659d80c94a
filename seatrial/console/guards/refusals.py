"""A refusal from before any view, in the form that the caller reads."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string


def refusal(path: str, status: int, title: str, problem: str) -> HttpResponse:
    if path.startswith("/api/"):
        return JsonResponse({"detail": problem, "problems": [problem]}, status=status)
    page = render_to_string("turned_away.html", {"title": title, "problem": problem})
    return HttpResponse(page, status=status)


def too_many(request: HttpRequest, problem: str, seconds: int) -> HttpResponse:
    response = refusal(request.path, 429, "Wait a little", problem)
    response["Retry-After"] = str(seconds)
    return response
