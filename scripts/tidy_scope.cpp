// A clang-tidy plugin that keeps the checks out of system headers. Their findings there are dropped anyway, and walking
// those headers is most of clang-tidy's time.

#include <clang-tidy/ClangTidyCheck.h>
#include <clang-tidy/ClangTidyModule.h>
#include <clang-tidy/ClangTidyModuleRegistry.h>

namespace {

using clang::ast_matchers::MatchFinder;

struct OwnCodeOnly : clang::tidy::ClangTidyCheck {
  using ClangTidyCheck::ClangTidyCheck;

  // The translation unit is matched before its declarations are walked.
  void registerMatchers(MatchFinder* finder) override {
    finder->addMatcher(clang::ast_matchers::translationUnitDecl(), this);
  }

  void check(const MatchFinder::MatchResult& result) override {
    std::vector<clang::Decl*> own;
    for (clang::Decl* declaration : result.Context->getTranslationUnitDecl()->decls()) {
      const clang::SourceLocation place = result.SourceManager->getExpansionLoc(declaration->getLocation());
      if (place.isValid() && !result.SourceManager->isInSystemHeader(place)) own.push_back(declaration);
    }
    result.Context->setTraversalScope(own);
  }
};

struct Module : clang::tidy::ClangTidyModule {
  void addCheckFactories(clang::tidy::ClangTidyCheckFactories& factories) override {
    factories.registerCheck<OwnCodeOnly>("tilewright-own-code-only");
  }
};

const clang::tidy::ClangTidyModuleRegistry::Add<Module> kRegistration("tilewright", "Skips system headers");

}  // namespace
