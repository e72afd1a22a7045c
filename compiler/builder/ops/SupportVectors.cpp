//===- SupportVectors.cpp - Support vector machines -----------------------===//
#include "compiler/builder/ops/SupportVectors.h"

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Products.h"
#include "compiler/builder/ops/Tables.h"

namespace pliant {

/// By differences. Expanding the square would give a matrix product, but cancel what is near.
static Tensor squaredDistances(const Tensor &x, const Tensor &vectors) {
  return generate({x.dim(0), vectors.dim(0)}, [&](const Index &i) {
    return sumOver({x.dim(1)}, x.dtype(), [&](const Index &k) {
      const Scalar difference = x.at({i[0], k[0]}) - vectors.at({i[1], k[0]});
      return difference * difference;
    });
  });
}

Tensor similarities(const Tensor &x, const Tensor &vectors, const Similarity &similarity) {
  using enum Similarity::Kind;
  const auto &[kind, gamma, offset, degree] = similarity;
  requireEqual(x.dim(1), vectors.dim(1), "the input has {0} features, but the model has {1}");
  if (kind == Radial)
    return exp(squaredDistances(x, vectors) * -gamma);
  const Tensor products = contract(x, vectors, {{1}, {1}}, {}, x.dtype());
  if (kind == Linear)
    return products;
  const Tensor shifted = products * gamma + offset;
  return kind == Sigmoid ? tanh(shifted)
                         : map([&](Scalar base) { return pow(base, degree); }, shifted);
}

Tensor pairDecisions(const Tensor &similarities, const Tensor &coefficients,
                     llvm::ArrayRef<int64_t> counts) {
  const int64_t classes = std::ssize(counts);
  std::vector<int64_t> starts{0}, members;
  for (int64_t first = 0; first < classes; ++first) {
    starts.push_back(starts.back() + counts[first]);
    for (int64_t second = first + 1; second < classes; ++second)
      members.insert(members.end(), {first, second});
  }
  const Tensor startOf = integerTable(starts, {classes + 1}, DType::I64);
  const Tensor pairs = integerTable(members, {std::ssize(members) / 2, 2}, DType::I64);

  // What the vectors of each class add to its decision against each other one.
  const Tensor shares = generate({similarities.dim(0), classes, classes - 1}, [&](const Index &i) {
    const Size start = startOf.at(i[1]).size(), end = startOf.at(i[1] + 1).size();
    return sumOver({end - start}, similarities.dtype(), [&](const Index &k) {
      return similarities.at({i[0], start + k[0]}) * coefficients.at({i[2], start + k[0]});
    });
  });
  return generate({similarities.dim(0), pairs.dim(0)}, [&](const Index &i) {
    const Size first = pairs.at({i[1], 0}).size(), second = pairs.at({i[1], 1}).size();
    return shares.at({i[0], first, second - 1}) + shares.at({i[0], second, first});
  });
}

/// The element of [rows, pairs] for the classes `a` and `b`, in any order. 0 if they are the same.
static Scalar ofPair(const Tensor &x, const Size &row, const Size &a, const Size &b,
                     int64_t classes) {
  const Size first = min(a, b), second = max(a, b);
  const Size before = floorDiv(first * (2 * classes - first - 1), 2);
  return x.atIf(notEqual(a, b), {row, before + second - first - 1});
}

Tensor countWins(const Tensor &decisions, int64_t classes) {
  return generate({decisions.dim(0), classes}, [&](const Index &i) {
    return sumOver({classes}, DType::I32, [&](const Index &other) {
      const Scalar firstWins = ofPair(decisions, i[0], i[1], other[0], classes) > 0;
      return cast(select(firstWins, i[1]<other[0], i[1]> other[0]), DType::I32);
    });
  });
}

/// [rows, classes, classes]: the matrix Q for which the wanted `p` makes `p' Q p` least.
static Tensor disagreement(const Tensor &chances, int64_t classes) {
  const Shape shape{chances.dim(0), classes, classes};
  const Tensor beats = generate(shape, [&](const Index &i) {
    const Scalar chance = ofPair(chances, i[0], i[1], i[2], classes);
    return select(i[1] > i[2], 1 - chance, chance);
  });
  const Tensor diagonal = generate({shape[0], classes}, [&](const Index &i) {
    return sumOver({classes}, chances.dtype(), [&](const Index &other) {
      const Scalar loses = beats.at({i[0], other[0], i[1]});
      return loses * loses;
    });
  });
  return generate(shape, [&](const Index &i) {
    return select(equal(i[1], i[2]), diagonal.at({i[0], i[1]}),
                  -beats.at(i) * beats.at({i[0], i[2], i[1]}));
  });
}

Tensor coupleChances(const Tensor &chances, int64_t classes) {
  constexpr int kMostSweeps = 100;
  const double tolerance = 0.005 / static_cast<double>(classes);
  const Tensor q = disagreement(chances, classes);
  const Scalar zero = Scalar::floating(0, q.dtype());

  // At the minimum, each element of `Q p` equals `p' Q p`.
  const auto solve = [&](const Index &row, llvm::ArrayRef<Buffer> buffers) {
    const Buffer &p = buffers[0], &qp = buffers[1];
    const Size &n = row[0];
    const auto overClasses = [&](Scalar initial, auto step) {
      const auto stepOne = [&](const Size &c, const Scalars &running) {
        return Scalars{step(c, running[0])};
      };
      return forRange(0, classes, {initial}, stepOne).front();
    };
    const auto multiply = [&](const Size &c, Scalar pqp) {
      const Scalar element = overClasses(
          zero, [&](const Size &k, Scalar sum) { return sum + q.at({n, c, k}) * p.read({n, k}); });
      qp.write({n, c}, element);
      return pqp + p.read({n, c}) * element;
    };
    // Moves one element of `p` to its best, and scales all so that they add up to 1 again.
    const auto relax = [&](const Size &c, Scalar pqp) {
      const Scalar own = qp.read({n, c}), move = (pqp - own) / q.at({n, c, c}), total = 1 + move;
      p.write({n, c}, p.read({n, c}) + move);
      forEach(0, classes, [&](const Size &k) {
        qp.write({n, k}, (qp.read({n, k}) + move * q.at({n, c, k})) / total);
        p.write({n, k}, p.read({n, k}) / total);
      });
      return (pqp + move * (move * q.at({n, c, c}) + 2 * own)) / total / total;
    };
    const auto sweep = [&](const Scalars &left) {
      const Scalar pqp = overClasses(zero, multiply);
      const Scalar error = overClasses(zero, [&](const Size &c, Scalar worst) {
        return maxNumber(worst, abs(qp.read({n, c}) - pqp));
      });
      when(error >= tolerance, [&] { overClasses(pqp, relax); });
      return Scalars{select(error >= tolerance, left[0] - 1, 0)};
    };
    whileTrue({Size(kMostSweeps)}, [](const Scalars &left) { return left[0] > 0; }, sweep);
  };
  const Shape shape{chances.dim(0), classes};
  const Scalar even = Scalar::floating(1 / static_cast<double>(classes), q.dtype());
  return update({full(shape, even), full(shape, zero)}, {shape[0]}, solve).front();
}

} // namespace pliant
